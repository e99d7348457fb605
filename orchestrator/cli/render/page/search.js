// Which events have some text.

// Without differences of case, width, kana type or apostrophes, as in `view`.
const fold = (text) => text.normalize("NFKC").toUpperCase().toLowerCase()
  .replace(/ς/g, "σ").replace(/['’]/g, "")
  .replace(/[ァ-ヶ]/g, (kana) => String.fromCharCode(kana.charCodeAt(0) - 0x60));

class Search {
  wanted = "";
  // Each matching entry's place, and its number among the matches.
  matches = new Map();

  look(text) {
    this.wanted = fold(text).trim();
    this.matches.clear();
    if (!this.wanted) return;
    this.folded ??= entries.map((entry) => fold(`${entry.text}\n${entry.words}`));
    this.folded.forEach((said, index) => {
      if (said.includes(this.wanted)) this.matches.set(index, this.matches.size + 1);
    });
  }

  count(chosen) {
    const { size } = this.matches;
    if (!size) return this.wanted && "No match";
    return this.matches.has(chosen) ? `${this.matches.get(chosen)} of ${size}` : counted(size, "match", "matches");
  }
}
