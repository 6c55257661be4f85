"""The default stage model, whose complexity follows the evidence.

`model` composes a stage's curve from its `hazards` of the event, of moving on and after a move, and lets a
forest make a `correction`. `regression` fits each hazard as a Cox model: to the stages that `stacking` joins,
choosing among `candidates` made from a `basis`, under the prior of `shrinkage`.
"""
