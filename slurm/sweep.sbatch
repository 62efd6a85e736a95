#!/bin/bash
# Times a training on 1, 2, 4, ... nodes of one allocation, and writes FOLDER/scaling.csv:
#   sbatch --nodes=16 slurm/sweep.sbatch runs/sweep --solver solver.prototxt --iters 300
# With --batch each worker keeps its work (weak scaling); with --global-batch they share it (strong scaling).
#SBATCH --job-name=windlass-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=4
#SBATCH --exclusive
#SBATCH --time=1:00:00
set -euo pipefail

folder=${1:?give a folder for the results}
mkdir -p "$folder"
echo nodes,workers,samples_per_second >"$folder/scaling.csv"
for ((nodes = 1; nodes <= SLURM_JOB_NUM_NODES; nodes *= 2)); do
  workers=$((nodes * SLURM_NTASKS_PER_NODE))
  # A finished point is not run again, so an interrupted sweep continues.
  srun --mpi="${SLURM_MPI_TYPE:-pmix}" --nodes="$nodes" --ntasks="$workers" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --kill-on-bad-exit=1 windlass train --out "$folder/$nodes-nodes" "${@:2}"
  rate=$(sed -n 's/.*"steady_samples_per_second": \([0-9.e+]*\).*/\1/p' "$folder/$nodes-nodes/summary.json")
  echo "$nodes,$workers,$rate" >>"$folder/scaling.csv"
done
