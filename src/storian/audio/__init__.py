"""Audio decoding, storage, voice activity detection and segmentation."""
