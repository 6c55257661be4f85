"""The default stage model, whose complexity follows the evidence.

`model` is `composing` a stage's curve from its `hazards` of the event and of moving on and from what comes
`afterwards`, and lets a forest make a `correction`. `regression` fits each part as a Cox model: to the stages
that `stacking` joins, choosing among the `candidates` made of `shapes`, under the prior of `shrinkage`.
"""
