"""What tests of several samplers share."""
