# The benchmark runs once, briefly, with few clients.
ln -s "$ROOT/benchmarks" "$BUILD" .
replace '^(benchmarks/serve.py .*)' '\1 --clients 2 --rounds 1 --seconds 0.1'
replace '--length [0-9]+ --new-tokens [0-9]+' '--length 4 --new-tokens 4'
