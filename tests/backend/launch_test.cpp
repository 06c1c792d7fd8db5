#include "backend/launch.h"

#include <cstdlib>
#include <map>

#include "support/testing.h"

namespace lockstep {
namespace {

/// Sets a launcher's variables for as long as it lives.
class FakeLauncher {
 public:
  FakeLauncher(std::initializer_list<std::pair<const std::string, std::string>> variables)
      : variables_(variables) {
    for (const auto& [name, value] : variables_) setenv(name.c_str(), value.c_str(), 1);
  }
  ~FakeLauncher() {
    for (const auto& [name, value] : variables_) unsetenv(name.c_str());
  }
  FakeLauncher(const FakeLauncher&) = delete;
  FakeLauncher& operator=(const FakeLauncher&) = delete;

 private:
  std::map<std::string, std::string> variables_;
};

TEST(Launch, ABatchScriptOrAnInteractiveShellIsOneProcess) {
  const FakeLauncher script{{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}};
  EXPECT_EQ(read_launch().count, 1);
  const FakeLauncher shell{{"SLURM_STEP_ID", "4294967290"}};
  EXPECT_EQ(read_launch().count, 1);
}

TEST(Launch, SrunWithoutPmixIsRefused) {
  const FakeLauncher srun{{"SLURM_NTASKS", "4"}, {"SLURM_STEP_ID", "0"}};
  EXPECT_THAT(error_of([] { Strategy::on("cpu"); }),
              AllOf(HasSubstr("4 tasks (SLURM_NTASKS)"), HasSubstr("--mpi=pmix")));
  const FakeLauncher alone{{"LOCKSTEP_ALONE", "1"}};
  EXPECT_EQ(Strategy::on("cpu").hosts(), 1);
}

TEST(Launch, EachNodeHasItsOwnCountOfTasks) {
  const FakeLauncher srun{{"SLURM_STEP_NUM_TASKS", "11"},
                          {"SLURM_STEP_TASKS_PER_NODE", "1,4(x2),2"}};
  std::vector<int> counts;
  for (const char* node : {"0", "1", "2", "3"}) {
    const FakeLauncher place{{"SLURM_NODEID", node}};
    counts.push_back(read_launch().count_on_machine);
  }
  EXPECT_THAT(counts, ElementsAre(1, 4, 4, 2));
  const FakeLauncher mpirun{{"OMPI_COMM_WORLD_SIZE", "6"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "3"}};
  EXPECT_EQ(read_launch().count, 6);
  EXPECT_EQ(read_launch().count_on_machine, 3);
}

TEST(Launch, ProcessesOfAMachineTakeTheirOwnGpus) {
  const FakeLauncher srun{
      {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_STEP_TASKS_PER_NODE", "4"}, {"SLURM_LOCALID", "2"}};
  const auto among = [](const char* visible, int wanted) {
    const FakeLauncher gpus{{"CUDA_VISIBLE_DEVICES", visible}};
    return own_gpus(read_launch(), wanted);
  };
  EXPECT_THAT(among("", 0), ElementsAre(2));
  EXPECT_THAT(among("0,1,2,3,4,5,6,7", 2), ElementsAre(4, 5));
  EXPECT_THAT(among("0", 0), ElementsAre());
  EXPECT_THAT(among("4,5", 2), ElementsAre());
  EXPECT_THAT(error_of([&] { among("0,1", 0); }), HasSubstr("CUDA_VISIBLE_DEVICES=0,1 has 2"));
  const FakeLauncher each{{"SLURM_GPUS_PER_TASK", "4"}};
  EXPECT_THAT(among("0,1,2,3", 0), ElementsAre());
}

}  // namespace
}  // namespace lockstep
