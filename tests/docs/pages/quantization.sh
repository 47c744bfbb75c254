stand_in google-bert/bert-base-uncased tasks/bert
stand_in HuggingFaceTB/SmolLM2-135M-Instruct tasks/gpt2
echo 'A sentence' >sentences.txt
