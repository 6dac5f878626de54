#!/bin/bash
# Qualifies every card of the job's nodes, merges the reports, and names the nodes to drain. It drains none itself.
#     sbatch --nodes=16 --gpus-per-node=8 qualify.sbatch [OPTION OF assay qualify]...
# ASSAY is the program, ASSAY_DEVICE cuda or hip, and ASSAY_OUT a folder that all the nodes share.
#SBATCH --job-name=assay
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
# A node that fails is a finding, and must not end the job.
#SBATCH --no-kill
#SBATCH --no-requeue
# Two minutes before the time limit, the ranks are told to write what they have.
#SBATCH --signal=TERM@120
set -u
assay=${ASSAY:-assay} out=${ASSAY_OUT:-assay-$SLURM_JOB_ID}

# One rank for each node takes all its cards, so that a node with a card missing still runs, and is found out.
srun --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --no-kill \
    "$assay" qualify --device "${ASSAY_DEVICE:-cuda}:all" --out "$out" "$@"
"$assay" merge "$out"
status=$?
if [[ -s $out/drain.txt ]]; then
    echo "To drain them: scontrol update NodeName='$(<"$out/drain.txt")' State=DRAIN Reason='assay job $SLURM_JOB_ID'"
fi
exit $status
