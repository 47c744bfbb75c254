ln -s "$ROOT/benchmarks" "$BUILD" .
