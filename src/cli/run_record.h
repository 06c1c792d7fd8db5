#pragma once

#include <string>
#include <vector>

#include "cli/outputs.h"

namespace lockstep::cli {

/// What the program remembers of a run in DIR/.lockstep.json: the files that it writes in
/// DIR, and the weights that it began with and has produced. Each is noted before it is written, so
/// a kill leaves none unknown. As a callback, it must come before those that write.
class RunRecord : public Callback {
 public:
  /// Throws if one of `files` is there, and no run in this folder wrote it.
  RunRecord(const Arguments& arguments, const std::vector<NamedPath>& files);

  static bool has_checkpoints(const std::string& model_dir);

  /// Throws if the run resumes, and neither began with the model's weights nor produced them.
  void on_train_begin() override;
  void on_epoch_end(int epoch, Logs& logs) override;
  std::string checkpoint_name() const override { return {}; }

  void note_weights(const Model& model);

 private:
  void write() const;

  const Arguments& arguments_;
  std::string path_;
  std::vector<std::string> files_;
  std::vector<std::string> weights_;
};

}  // namespace lockstep::cli
