"""Tables as Markdown."""


class MarkdownWriter:
    def __init__(self, stream):
        self.stream = stream
        self.has_heading = False

    def write(self, table):
        frame = table.to_pandas()
        if not self.has_heading:
            self.write_row(frame.columns)
            self.write_row("---" for _ in frame.columns)
            self.has_heading = True
        for row in frame.itertuples(index=False):
            self.write_row(row)

    def write_row(self, cells):
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        self.stream.write(f"| {' | '.join(texts)} |\n".encode())

    def close(self):
        pass
