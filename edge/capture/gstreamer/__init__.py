"""Frame capture through GStreamer."""
