"""Point clouds from files, packets and ROS messages."""
