"""What the commands for one model do. `flows.model_commands` gives them their options."""
