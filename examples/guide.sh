#!/bin/sh
# The commands of docs/guide.md. It needs lockstep on the PATH, and model.keras and train.npz here.
#
#     guide.sh [DEVICE [MODEL_DIR]]
set -eu
device=${1:-cpu}
model_dir=${2:-run}

lockstep doctor --device "$device"

lockstep explain model.keras --device "$device" --batch-size 1024

lockstep explain model.keras --topology v5e:4x4 --shard weights --batch-size 128

lockstep tune model.keras --data train.npz --device "$device"

lockstep train model.keras --data train.npz --device "$device" --epochs 3 \
  --batch-size 64 --learning-rate 0.002 --warmup-steps 30 --model-dir "$model_dir"
