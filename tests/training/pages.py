"""Reads a report as a browser would."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.elements, self.texts = source, [], []
        self.feed(source)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, tag, kind=None):
        return [each for name, each in self.elements if name == tag and kind in (None, each.get("class"))]
