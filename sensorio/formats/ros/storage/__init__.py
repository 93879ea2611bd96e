"""The containers of ROS messages."""
