#!/bin/bash
# Trains through time limits and preemptions: sbatch train.sbatch CONFIG RUN [OPTION...]
#SBATCH --job-name=gnn
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gpus=1
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300

# The same line starts the run or continues it. In the background, so that the shell hears signals.
gnn train "$1" --out "$2" --resume "${@:3}" &
gnn=$!

# On SIGTERM gnn writes a checkpoint and exits with 143. Slurm itself requeues a preempted job, and
# not a cancelled one, so only the time limit's warning asks for that.
trap 'out_of_time=1; kill -TERM $gnn' USR1
trap 'kill -TERM $gnn' TERM

# A signal ends `wait` too, and then it has to be called again.
while wait $gnn; status=$?; kill -0 $gnn 2>/dev/null; do :; done
[ $status -le 128 ] || { wait $gnn; status=$?; }

if [ $status = 143 ] && [ -n "$out_of_time" ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
