"""The operator's side: the session's states, takeovers, and the web console."""
