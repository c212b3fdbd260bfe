"""File suffixes of recordings, in order of preference: of two copies of a recording, the earlier suffix is read."""

_LOSSLESS = ".wav .wave .bwf .rf64 .w64 .flac .aiff .aif .aifc .sph .nist .au .snd .caf .wv .ape .tta .shn .voc .dsf"
_LOSSY = ".m4a .m4b .mka .opus .ogg .oga .weba .aac .mp3 .mp2 .mpga .ac3 .wma .spx .oma .ra .3ga .awb .amr .gsm .dss"
_VIDEO = ".mxf .mov .dv .mkv .mp4 .m4v .webm .avi .mpg .mpeg .vob .mod .mts .m2ts .ts .ogv .wmv .asf .flv .rm .3gp .3g2"

AUDIO_SUFFIXES = (*_LOSSLESS.split(), *_LOSSY.split())
MEDIA_SUFFIXES = (*AUDIO_SUFFIXES, *_VIDEO.split())
