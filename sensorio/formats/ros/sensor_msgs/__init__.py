"""ROS messages as clouds, images, cameras and frames."""
