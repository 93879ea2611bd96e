"""ROS 1 bags, ROS 2 bags and MCAP files: their containers, and their messages as tables."""
