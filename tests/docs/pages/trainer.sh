stand_in distilbert/distilbert-base-uncased tasks/bert
