"""What plugins implement, and the records that pass between the parts."""
