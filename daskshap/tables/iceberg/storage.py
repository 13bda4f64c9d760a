"""Have PyIceberg reach a table without a catalog as we reach every other file."""

from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile

from daskshap.storage import file_system


class OurStorage(FsspecFileIO):
    def new_input(self, location: str) -> FsspecInputFile:
        return FsspecInputFile(location, file_system(location)[0])
