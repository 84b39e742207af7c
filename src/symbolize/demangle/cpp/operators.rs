//! The two-letter codes of C++'s operators.

/// The code, the symbol, and the number of operands. That is 0 if an expression has its own form for the operator.
#[rustfmt::skip]
const OPERATORS: [(&str, &str, u8); 50] = [
    ("nw", "new", 0), ("na", "new[]", 0), ("dl", "delete", 0), ("da", "delete[]", 0), ("aw", "co_await", 0),
    ("cl", "()", 0), ("ix", "[]", 0), ("pt", "->", 0), ("qu", "?", 0), ("pp", "++", 0), ("mm", "--", 0),
    ("ps", "+", 1), ("ng", "-", 1), ("ad", "&", 1), ("de", "*", 1), ("co", "~", 1), ("nt", "!", 1),
    ("pl", "+", 2), ("mi", "-", 2), ("ml", "*", 2), ("dv", "/", 2), ("rm", "%", 2),
    ("pL", "+=", 2), ("mI", "-=", 2), ("mL", "*=", 2), ("dV", "/=", 2), ("rM", "%=", 2),
    ("an", "&", 2), ("or", "|", 2), ("eo", "^", 2), ("ls", "<<", 2), ("rs", ">>", 2),
    ("aN", "&=", 2), ("oR", "|=", 2), ("eO", "^=", 2), ("lS", "<<=", 2), ("rS", ">>=", 2),
    ("eq", "==", 2), ("ne", "!=", 2), ("lt", "<", 2), ("gt", ">", 2), ("le", "<=", 2), ("ge", ">=", 2),
    ("ss", "<=>", 2), ("aa", "&&", 2), ("oo", "||", 2), ("aS", "=", 2), ("cm", ",", 2),
    ("pm", "->*", 2), ("ds", ".*", 2),
];

/// The operator's symbol and its number of operands.
pub fn find(code: &str) -> Option<(&'static str, u8)> {
    OPERATORS.iter().find(|(own, ..)| *own == code).map(|&(_, symbol, operands)| (symbol, operands))
}
