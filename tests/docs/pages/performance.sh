# The real workloads would take minutes on a CPU.
stand_in openai-community/gpt2 tasks/gpt2
replace 'bench +(#|gpt2-1)' 'bench cpu-minilm-1 --seconds 0.01 \1'
replace '0.01 gpt2-1' '0.01'
replace 'new-tokens 64' 'new-tokens 8 --seconds 0.01'
replace '^cmake -B build' 'cmake -S "$ROOT" -B build'
# The chart is drawn in a copy, and must be the one that the manual shows.
cp -r "$ROOT/benchmarks" "$ROOT/docs" .
replace '^benchmarks/chart.py' '& \&\& cmp {.,"$ROOT"}/docs/speed.svg'
