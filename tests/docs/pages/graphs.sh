cp "$DATA/graphs/planted.npz" data.npz
