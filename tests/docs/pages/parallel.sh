command -v mpirun >/dev/null || skip "it needs Open MPI"
replace 'mpirun -n 8' 'mpirun -n 2'
printf 'The cat sat on the mat.\n%.0s' {1..16} >texts.txt
echo "{model: $DATA/tasks/gpt2, task: causal-lm, train_data: texts.txt, line_by_line: true, output_dir: out}" >job.yaml
replace '^srun .* weft' 'mpirun -n 2 weft'
replace '(mpirun -n 2 weft train job.yaml)$' '\1 --overwrite'
