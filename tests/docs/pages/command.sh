printf 'A first text\nA second\n' | tee texts.txt >prompts.txt
