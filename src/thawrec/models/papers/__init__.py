"""What TER and TMH share."""
