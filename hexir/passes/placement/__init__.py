"""What the `place` pass is made of: rules, the ops that rules cannot move, and the cost model."""
