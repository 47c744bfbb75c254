stand_in path/to/checkpoint tasks/bert
