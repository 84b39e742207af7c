//! The parser's state, and the pieces that all parts of the grammar use.

use typed_arena::Arena;

use super::tree::{DEEPEST, Node, Tree};

/// The compilers write `A::b` in an expression differently, and only a failure shows that a guess was wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Clang,
    Gcc,
}

pub struct Parser<'a> {
    pub rest: &'a str,
    pub dialect: Dialect,
    /// The earlier parts that `S_`, `S0_` and so on refer to.
    pub substitutions: Vec<Tree<'a>>,
    /// In `operator T<int>`, the arguments are the operator's and not the type's.
    pub is_in_conversion: bool,
    /// For each digit that picks a variant of a constructor or destructor, how many bytes follow it.
    pub variant_digits: Vec<usize>,
    arena: &'a Arena<Node<'a>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, dialect: Dialect, arena: &'a Arena<Node<'a>>) -> Self {
        let (substitutions, variant_digits) = (Vec::new(), Vec::new());
        Self { rest: text, dialect, substitutions, is_in_conversion: false, variant_digits, arena, depth: 0 }
    }

    /// Every cycle in the grammar goes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth <= DEEPEST { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    pub fn node(&self, node: Node<'a>) -> Tree<'a> {
        self.arena.alloc(node)
    }

    pub fn text(&self, text: &'a str) -> Tree<'a> {
        self.node(Node::Text(text))
    }

    pub fn pattern(&self, pattern: &'static str, children: &[Tree<'a>]) -> Tree<'a> {
        self.node(Node::Pattern(pattern, children.to_vec()))
    }

    /// Parses one part, and puts it into `pattern`.
    pub fn wrapped(&mut self, pattern: &'static str, parse: fn(&mut Self) -> Option<Tree<'a>>) -> Option<Tree<'a>> {
        let child = parse(self)?;
        Some(self.pattern(pattern, &[child]))
    }

    /// Lets the rest of the name refer back to `tree`.
    pub fn remember(&mut self, tree: Tree<'a>) -> Tree<'a> {
        self.substitutions.push(tree);
        tree
    }

    pub fn is_at(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.rest.starts_with(code))
    }

    pub fn is_at_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn eat(&mut self, code: &str) -> bool {
        self.rest.strip_prefix(code).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, code: &str) -> Option<()> {
        self.eat(code).then_some(())
    }

    /// Consumes the first of the table's codes that comes next, and gives its value.
    pub fn eat_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, value)| value)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    pub fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> &'a str {
        self.take(self.rest.bytes().take_while(is_wanted).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// 0 for `_`, 1 for `0_`, and so on.
    pub fn index(&mut self) -> Option<usize> {
        let digits = self.digits();
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { Some(usize::from(digits.parse::<u16>().ok()?) + 1) }
    }

    /// A word after its length.
    pub fn identifier(&mut self) -> Option<Tree<'a>> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        let word = self.take(length)?;
        Some(self.text(if word.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { word }))
    }

    /// Parses items up to and including `end`.
    pub fn until(&mut self, end: &str, parse: fn(&mut Self) -> Option<Tree<'a>>) -> Option<Vec<Tree<'a>>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(parse(self)?);
        }
        Some(items)
    }

    pub fn list_until(&mut self, end: &str, parse: fn(&mut Self) -> Option<Tree<'a>>) -> Option<Tree<'a>> {
        let items = self.until(end, parse)?;
        Some(self.node(Node::List(items)))
    }
}
