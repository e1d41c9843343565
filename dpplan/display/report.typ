// The PDF report. All content arrives as JSON strings, which Typst never reads as markup.
#let report = json(bytes(sys.inputs.report))
#let grey = rgb("#555555")
#let rule = 0.4pt + rgb("#cccccc")
#let tones = (good: "#007a59", caution: "#a86500", bad: "#b3400a", neutral: "#0072B2")

#set document(title: report.title, date: none)
#set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10.5pt, lang: "en", ligatures: false)
#set par(leading: 0.55em, spacing: 0.95em)
// A4's width, with margins that also suit US Letter.
#set page(paper: "a4", margin: (x: 20mm, y: 20mm), footer: context {
  set text(size: 8.5pt, fill: grey)
  [dpplan #h(1fr) Page #counter(page).display("1 of 1", both: true)]
})
#show heading: set text(size: 12.5pt)
#show heading: set block(above: 1.3em, below: 0.7em)
#show raw: set text(size: 8pt)

// A long word, such as a column's name or a link, may break between its pieces.
#let long-word = 20
#let pieces(word) = if word.clusters().len() < long-word { (word,) } else {
  word.matches(regex("([^_\\[(/:=]\\p{M}*){1,14}[_\\[(/:=]?|.")).map(found => found.text)
}
#let literal(string) = for found in string.matches(regex("\\s+|\\S+")) {
  let parts = pieces(found.text)
  if parts.len() == 1 or found.text.trim() == "" { found.text } else { parts.map(box).join() }
}
#let small(string) = text(size: 9pt, fill: grey, literal(string))

#let inset = 4pt
#let widest(strings, weight) = {
  let longest = strings.dedup().sorted(key: string => -string.len())
  let tried = longest.slice(0, calc.min(8, longest.len()))
  calc.max(0pt, ..tried.map(string => measure(text(weight: weight, string)).width)) + 2.2 * inset
}
#let words(strings) = strings.map(string => string.split().map(pieces)).flatten()

// A column gets the width of its longest word, and then a share of what is left. Columns that
// still don't fit go into a further table, which repeats the first.
#let data-table(item) = layout(page => {
  let columns = item.header.enumerate().map(((index, name)) => {
    let cells = item.rows.map(row => row.at(index))
    let whole = widest(cells, "regular")
    let least = calc.max(widest(words((name,)), "bold"), widest(words(cells), "regular"))
    least = calc.max(least, calc.min(whole, if index == 0 { 110pt } else { 70pt }))
    (index: index, least: least, most: calc.max(least, whole), name: widest((name,), "bold"))
  })
  let panels = ((columns.first(),),)
  for column in columns.slice(1) {
    if panels.last().map(c => c.least).sum() + column.least > page.width {
      panels.push((columns.first(),))
    }
    panels.last().push(column)
  }
  for panel in panels {
    let spare = page.width - panel.map(c => c.least).sum()
    let wanted = panel.map(c => c.most - c.least).sum()
    let widths = if wanted > spare {
      panel.map(c => c.least + spare * ((c.most - c.least) / wanted))
    } else {
      let wishes = panel.map(c => calc.max(c.name - c.most, 0pt) + 8pt)
      panel.zip(wishes).map(((c, wish)) => c.most + (spare - wanted) * (wish / wishes.sum()))
    }
    block(breakable: item.rows.len() > 12, below: 0.7em, table(
      columns: widths,
      inset: (x: inset, y: 3.5pt),
      align: (x, y) => (if item.numeric.at(panel.at(x).index) { right } else { left })
        + (if y == 0 { bottom } else { top }),
      stroke: (_, y) => (bottom: if y == 0 { 0.7pt } else { rule }),
      table.header(..panel.map(c => strong(literal(item.header.at(c.index))))),
      ..item.rows.map(row => panel.map(c => literal(row.at(c.index)))).flatten(),
    ))
  }
})

// In lines of half a page's width.
#let code-height(parts) = parts.join("\n\n").split("\n").map(line => 1 + calc.quo(line.len(), 46)).sum()

#block(below: 0.8em, text(size: 18pt, weight: "bold", literal(report.title)))
#text(fill: grey, literal(report.subtitle))

#for (index, item) in report.blocks.enumerate() {
  let next = report.blocks.at(index + 1, default: item)
  if item.kind == "heading" {
    if item.new_page { pagebreak(weak: true) }
    heading(literal(item.text))
  } else if item.kind == "paragraph" {
    block(sticky: next.kind == "code", if item.small { small(item.text) } else { literal(item.text) })
  } else if item.kind == "callout" {
    let colour = rgb(tones.at(item.tone))
    block(width: 100%, inset: 9pt, fill: colour.lighten(93%), stroke: (left: 3pt + colour), {
      text(weight: "bold", size: 12pt, fill: colour, literal(item.label))
      linebreak()
      literal(item.text)
    })
  } else if item.kind == "facts" {
    set text(size: 10pt)
    table(
      columns: (25%, 75%),
      inset: (x: inset, y: 3.5pt),
      stroke: (_, _) => (bottom: rule),
      ..item.pairs.map(((name, value)) => (strong(literal(name)), literal(value))).flatten(),
    )
  } else if item.kind == "table" and item.header.len() > 0 {
    set text(size: 9pt)
    block(below: 0.6em, sticky: item.caption != "" and item.rows.len() <= 12, data-table(item))
    if item.caption != "" { block(above: 0.6em, below: 1.3em, small(item.caption)) } else { v(0.6em) }
  } else if item.kind == "picture" {
    let picture(width) = {
      block(below: 0.3em, image(bytes(item.svg), format: "svg", width: width, alt: item.title))
      if item.caption != "" { block(above: 0.3em, small(item.caption)) }
    }
    if next.at("new_page", default: false) {
      // The picture that ends a page shrinks to the room left, in place of taking a page alone.
      block(height: 1fr, layout(room => {
        let fits(width) = measure(picture(width), width: room.width).height <= room.height
        let widths = range(20, 7, step: -1).map(twentieths => room.width * twentieths / 20)
        let width = widths.find(fits)
        picture(if width == none { widths.last() } else { width })
      }))
    } else {
      block(breakable: false, below: 1.2em, picture(100%))
    }
  } else if item.kind == "code" {
    set text(font: "DejaVu Sans Mono", size: 8pt)
    if item.file != "" { pdf.attach(item.file, bytes(item.text), mime-type: "text/plain") }
    let parts = item.text.trim("\n").split("\n\n")
    // A short text goes in two columns, which part at the blank line nearest the middle.
    let body = if parts.len() > 1 and code-height(parts) <= 90 {
      let cut = range(1, parts.len()).sorted(key: cut => calc.abs(
        2 * code-height(parts.slice(0, cut)) - code-height(parts)
      )).first()
      grid(columns: (1fr, 1fr), gutter: 12pt,
        ..(parts.slice(0, cut), parts.slice(cut)).map(half => literal(half.join("\n\n"))))
    } else { literal(parts.join("\n\n")) }
    block(width: 100%, inset: 8pt, fill: rgb("#f4f4f4"), breakable: code-height(parts) > 90, body)
  }
}
