"""The only place that knows about fairseq's and torch's versions."""
