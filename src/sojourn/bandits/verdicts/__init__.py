"""What an experiment has shown: intervals and decisions that allow for adaptation and repeated looks."""
