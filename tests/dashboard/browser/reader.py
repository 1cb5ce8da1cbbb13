"""What a person does with the page, and sees on it."""

import re

from playwright.sync_api import expect

# Everything that a chart has drawn, with its place on the canvas.
ITEMS = """(holder) => {
  const [view, items] = [holder.view, []];
  const visit = (mark, x, y) => {
    for (const item of mark.items) {
      const [left, top] = [x + (item.x ?? 0), y + (item.y ?? 0)];
      if (mark.marktype === "group") item.items.forEach((child) => visit(child, left, top));
      else if (item.opacity !== 0) {
        const [kind, role, trial] = [mark.marktype, mark.role, item.datum?.trial ?? null];
        const centre = { x: left + (item.width ?? 0) / 2, y: top + (item.height ?? 0) / 2 };
        const edges = { from: x + item.bounds.x1, to: x + item.bounds.x2 };
        items.push({ kind, role, trial, text: item.text ?? null, ...centre, ...edges });
      }
    }
  };
  const [origin, padding] = [view.origin(), view.padding()];
  visit(view.scenegraph().root, origin[0] + padding.left, origin[1] + padding.top);
  return items;
}"""


class Reader:
    def __init__(self, page):
        self.page, self.panel = page, page.locator("#trial")
        self.rows = page.locator("#trials tbody tr")
        self.condition, self.trouble = page.locator("#condition"), page.locator("#trouble")

    def fact(self, name):
        return self.page.locator(f"#facts dt:text-is('{name}') + dd")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def filter(self, column, relation, value):
        self.page.get_by_label("Filter on").select_option(label=column)
        self.page.get_by_label("Relation").select_option(relation)
        if self.page.get_by_label("Choice", exact=True).is_visible():
            self.page.get_by_label("Choice", exact=True).select_option(value)
        else:
            self.page.get_by_label("Value", exact=True).fill(value)
        self.press("Filter")

    def sees_trials(self, ids):
        """That the table begins with these."""
        cells = self.page.locator(f"#trials tbody tr:nth-child(-n + {len(ids)}) td:first-child")
        expect(cells).to_have_text([*map(str, ids)])

    def row(self, id):
        return self.page.locator(f"#trials tbody tr[data-key='{id}']")

    def chart(self, name):
        card = self.page.locator(f"#chart-{name}")
        card.scroll_into_view_if_needed()
        expect(card.locator("canvas")).to_be_attached()
        return card

    def drawn(self, name, **wanted):
        """A chart's items that have these properties."""
        items = self.chart(name).locator(".vega-embed").evaluate(ITEMS)
        return [item for item in items if wanted.items() <= item.items()]

    def texts(self, name, role):
        return [item["text"] for item in self.drawn(name, role=role)]

    def sees_every_part(self):
        expect(self.page.locator("#chart-timeline")).to_be_attached()
        for card in self.page.locator(".card").all():
            card.scroll_into_view_if_needed()
            expect(card).to_have_attribute("data-seq", re.compile(r"\d"))
        expect(self.trouble).to_be_hidden()
