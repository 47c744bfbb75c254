stand_in wmt toolkits/fairseq-bpe
for name in model a b; do cp wmt/post.pt wmt/$name.pt; done
mkdir checkpoints data-bin
cp wmt/dict.* data-bin
cp wmt/bpecodes code
cp wmt/post.pt checkpoint_best.pt
cp wmt/post.pt checkpoints/checkpoint_best.pt
echo 'the cat sees a dog' >test.en
