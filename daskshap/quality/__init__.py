"""From summaries to answers: how good the model is, for whom, and why outputs differ."""
