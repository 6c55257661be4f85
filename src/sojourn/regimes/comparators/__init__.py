"""The established methods of learning a regime, behind the interface of `RegimeLearner`."""
