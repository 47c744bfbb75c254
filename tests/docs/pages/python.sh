ln -s "$ROOT/benchmarks" "$BUILD" .
cp "$DATA/graphs/planted.npz" data.npz
