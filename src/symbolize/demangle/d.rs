//! Reads the qualified name in a D symbol. Types and template arguments are parsed only to skip them.

use crate::symbolize::frame::FunctionName;

const DEEPEST: usize = 256;
/// The parser backtracks, so a hostile name could otherwise take exponential time.
const MOST_STEPS: usize = 100_000;
const CALLING_CONVENTIONS: &str = "FUWVRY";

pub fn demangle(mangled: &str) -> Option<FunctionName> {
    if mangled == "_Dmain" {
        return Some(FunctionName { name: "D main".into(), distinction: String::new() });
    }
    let rest = mangled.strip_prefix("_D")?;
    let mut parser = Parser { whole: mangled, rest, depth: 0, steps: 0 };
    // GDC puts `Ti16_D` before a thunk's target, and LDC `Thn16_`.
    let is_thunk = parser.eat("Ti") || parser.eat("Thn");
    if is_thunk {
        parser.number()?;
        (parser.eat("_D") || parser.eat("_")).then_some(())?;
    }
    let mut path = parser.symbol().filter(|_| parser.rest.is_empty())?;
    // A function template is a template that holds a function of the same name.
    path.dedup_by(|inner, outer| std::mem::take(&mut outer.is_template) && inner.word == outer.word);
    let words: Vec<_> = path.iter().map(|component| component.word).filter(|word| !word.is_empty()).collect();
    let name = format!("{}{}", if is_thunk { "thunk to " } else { "" }, words.join("."));
    (!words.is_empty()).then(|| FunctionName { name, distinction: super::fingerprint(mangled.as_bytes()) })
}

struct Component<'a> {
    word: &'a str,
    is_template: bool,
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    depth: usize,
    steps: usize,
}

impl<'a> Parser<'a> {
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let parsed = if self.depth <= DEEPEST && self.steps <= MOST_STEPS { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    fn eat(&mut self, code: &str) -> bool {
        self.rest.strip_prefix(code).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes any of the space-separated `codes`, for as long as one comes next.
    fn skip_all(&mut self, codes: &str) {
        while codes.split(' ').any(|code| self.eat(code)) {
            self.steps += 1;
        }
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }

    fn take_while(&mut self, is_wanted: fn(&u8) -> bool) -> Option<&'a str> {
        let length = self.rest.bytes().take_while(is_wanted).count();
        self.steps += length / 16;
        self.take(length)
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(u8::is_ascii_digit)?.parse().ok()
    }

    /// Consumes a `Q` and a distance in base 26, and gives the text from that far back.
    fn back_reference(&mut self) -> Option<&'a str> {
        let position = self.whole.len() - self.rest.len();
        self.eat("Q").then_some(())?;
        let high = self.take_while(u8::is_ascii_uppercase)?.bytes().map(|digit| digit - b'A');
        let last = self.take(1)?.bytes().next().filter(u8::is_ascii_lowercase)? - b'a';
        let distance =
            high.chain([last]).try_fold(0_usize, |sum, digit| sum.checked_mul(26)?.checked_add(digit.into()))?;
        self.whole.get(position.checked_sub(distance)?..)
    }

    fn is_at_component(&mut self) -> bool {
        let start = self.rest;
        let text = self.back_reference().unwrap_or(start);
        self.rest = start;
        text.starts_with(|c: char| c.is_ascii_digit()) || text.starts_with("__T") || text.starts_with("__U")
    }

    fn word(&mut self) -> Option<&'a str> {
        if self.eat("0") {
            return Some("");
        }
        let after_reference = if self.rest.starts_with('Q') {
            let earlier = self.back_reference()?;
            Some(std::mem::replace(&mut self.rest, earlier))
        } else {
            None
        };
        let word = self.number().and_then(|length| self.take(length));
        self.rest = after_reference.unwrap_or(self.rest);
        word.filter(|word| word.len() <= super::LONGEST_NAME / 8)
    }

    /// A qualified name and its type.
    fn symbol(&mut self) -> Option<Vec<Component<'a>>> {
        let path = self.path()?;
        // A name from `pragma(mangle)` may have no type.
        let is_untyped = self.rest.is_empty() && path.len() > 1;
        if !is_untyped && !self.eat("Z") {
            self.eat("M");
            self.skip_type()?;
        }
        Some(path)
    }

    fn path(&mut self) -> Option<Vec<Component<'a>>> {
        let mut path = Vec::new();
        while path.is_empty() || self.is_at_component() {
            let is_template = self.eat("__T") || self.eat("__U");
            path.push(Component { word: self.nested(Self::word).filter(|_| path.len() < DEEPEST)?, is_template });
            while is_template && !self.eat("Z") {
                self.nested(Self::skip_argument)?;
            }
            // A signature belongs to the path only if the path goes on inside that function.
            let start = self.rest;
            self.skip_all("M x y O Ng");
            if self.skip_signature().is_none() || !self.is_at_component() {
                self.rest = start;
            }
        }
        Some(path)
    }

    /// A function type without its result.
    fn skip_signature(&mut self) -> Option<()> {
        self.take(1).filter(|code| CALLING_CONVENTIONS.contains(code))?;
        self.skip_all("Na Nb Nc Nd Ne Nf Ni Nj Nl Nm");
        self.skip_parameters()
    }

    fn skip_parameters(&mut self) -> Option<()> {
        while !(self.eat("X") || self.eat("Y") || self.eat("Z")) {
            self.skip_all("M Nk I J K L");
            self.skip_type()?;
        }
        Some(())
    }

    fn skip_type(&mut self) -> Option<()> {
        self.nested(|parser| {
            parser.skip_all("x y O Ng Nh A P D");
            if parser.rest.starts_with('Q') {
                return parser.back_reference().map(drop);
            }
            if parser.rest.starts_with(|c| CALLING_CONVENTIONS.contains(c)) {
                return parser.skip_signature().and_then(|()| parser.skip_type());
            }
            match parser.take(1)? {
                "G" => parser.number().and_then(|_| parser.skip_type()),
                "H" => parser.skip_type().and_then(|()| parser.skip_type()),
                "C" | "S" | "E" | "T" => parser.path().map(drop),
                "B" => parser.skip_parameters(),
                "z" | "N" => parser.take(1).map(drop),
                basic => ("a"..="w").contains(&basic).then_some(()),
            }
        })
    }

    fn skip_argument(&mut self) -> Option<()> {
        self.eat("H");
        match self.take(1)? {
            "T" => self.skip_type(),
            "S" if self.eat("_D") => self.symbol().map(drop),
            "S" => self.path().map(drop),
            "X" => self.word().map(drop),
            "V" => {
                let start = self.rest;
                let is_map = self.back_reference().unwrap_or(start).starts_with('H');
                self.rest = start;
                self.skip_type().and_then(|()| self.skip_value(is_map))
            }
            _ => None,
        }
    }

    fn skip_value(&mut self, is_map: bool) -> Option<()> {
        self.nested(|parser| match parser.take(1)? {
            "n" => Some(()),
            "i" | "N" => parser.take_while(u8::is_ascii_digit).map(drop),
            "e" => parser.skip_float(),
            "c" => parser.skip_float().filter(|()| parser.eat("c")).and_then(|()| parser.skip_float()),
            "a" | "w" | "d" => parser.number().and_then(|bytes| parser.take(bytes.checked_mul(2)? | 1)).map(drop),
            "A" | "S" => {
                (0..parser.number()?.checked_mul(1 + usize::from(is_map))?).try_for_each(|_| parser.skip_value(false))
            }
            "f" if parser.eat("_D") => parser.symbol().map(drop),
            _ => None,
        })
    }

    fn skip_float(&mut self) -> Option<()> {
        if !(self.eat("NAN") || self.eat("INF") || self.eat("NINF")) {
            self.take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'N')?;
            (self.eat("PN") || self.eat("P")).then(|| self.number())??;
        }
        Some(())
    }
}
