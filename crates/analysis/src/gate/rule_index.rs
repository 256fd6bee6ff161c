//! Finds the few rules that could match a finding, so that time does not grow with rules times findings.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use rustc_hash::FxHashMap;

/// Each rule stands under one piece of text that it cannot match without: the one that the fewest
/// other rules need.
pub struct RuleIndex {
    pieces: AhoCorasick,
    rules_by_piece: Vec<Vec<usize>>,
    /// Those that need no text, such as `stream:*`.
    unconditional: Vec<usize>,
    /// Findings share most of their names and paths.
    pieces_by_text: FxHashMap<String, Vec<usize>>,
}

impl RuleIndex {
    /// `needs` has the pieces of each rule.
    pub fn new(needs: &[Vec<&str>]) -> RuleIndex {
        let mut demand = FxHashMap::<&str, usize>::default();
        for piece in needs.iter().flatten() {
            *demand.entry(piece).or_default() += 1;
        }
        let (mut rules_by_piece, mut unconditional) = (FxHashMap::<&str, Vec<usize>>::default(), Vec::new());
        for (rule, pieces) in needs.iter().enumerate() {
            match pieces.iter().min_by_key(|piece| (demand[*piece], std::cmp::Reverse(piece.len()))) {
                Some(rarest) => rules_by_piece.entry(rarest).or_default().push(rule),
                None => unconditional.push(rule),
            }
        }
        let (pieces, rules_by_piece): (Vec<_>, _) = rules_by_piece.into_iter().unzip();
        // The other kinds take longer to build than one report's searches take.
        let pieces = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(pieces);
        let pieces = pieces.expect("settings files are too small to overflow the automaton");
        RuleIndex { pieces, rules_by_piece, unconditional, pieces_by_text: FxHashMap::default() }
    }

    /// The rules that may match a finding with these texts, in order.
    pub fn candidates<'a>(&mut self, texts: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let mut found = Vec::new();
        for text in texts {
            if !self.pieces_by_text.contains_key(text) {
                let pieces = self.pieces.find_overlapping_iter(text).map(|piece| piece.pattern().as_usize());
                self.pieces_by_text.insert(text.to_owned(), pieces.collect());
            }
            found.extend_from_slice(&self.pieces_by_text[text]);
        }
        found.sort_unstable();
        found.dedup();
        let rules = found.into_iter().flat_map(|piece| &self.rules_by_piece[piece]);
        let mut rules: Vec<_> = rules.chain(&self.unconditional).copied().collect();
        rules.sort_unstable();
        rules
    }
}
