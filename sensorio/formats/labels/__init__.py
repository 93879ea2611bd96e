"""Label files: COCO, YOLO, VOC, DOTA, KITTI and lists of classes."""
