import itertools
import re
import runpy

from docs.pages import PAGES, ROOT, every_page, tokens


def links(page):
    """Each link within the project, as a file and an anchor."""
    for token in itertools.chain.from_iterable(block.children or () for block in tokens(page)):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / (path or page.name)).resolve(), anchor


def anchors(page):
    """As GitHub makes them."""
    headings = [b.content for a, b in itertools.pairwise(tokens(page)) if a.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *others = (page.resolve() for page in PAGES)
    assert set(others) <= {path for path, _ in links(readme)}


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    is_current = script["PAGE"].read_text(encoding="utf-8") == script["reference"]()
    assert is_current, "Run: python docs/make_reference.py"
