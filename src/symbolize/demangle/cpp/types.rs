//! The grammar of types.

use super::parser::Parser;
use super::tree::{Node, Signature, Tree};

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"), ("w", "wchar_t"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"),
    ("f", "float"), ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."),
    ("Du", "char8_t"), ("Ds", "char16_t"), ("Di", "char32_t"), ("Dh", "half"), ("DF16b", "std::bfloat16_t"),
    ("Df", "decimal32"), ("Dd", "decimal64"), ("De", "decimal128"),
    ("Da", "auto"), ("Dc", "decltype(auto)"), ("Dn", "decltype(nullptr)"),
];

const MODIFIERS: [(&str, &str); 5] = [("P", "*"), ("R", "&"), ("O", "&&"), ("C", " _Complex"), ("G", " _Imaginary")];

/// A function type starts with one of these, after its qualifiers.
const FUNCTION_STARTS: [&str; 5] = ["F", "Do", "DO", "Dw", "Dx"];

impl<'a> Parser<'a> {
    pub fn type_name(&mut self) -> Option<Tree<'a>> {
        if let Some(name) = self.eat_from(&BUILT_IN) {
            return Some(self.text(name));
        }
        if self.eat("DF") {
            let bits = self.digits();
            let pattern = self.eat_from(&[("_", "_Float$"), ("x", "_Float$x")])?;
            return Some(self.pattern(pattern, &[self.text(bits)]));
        }
        self.nested(|parser| {
            let tree = if parser.is_at(&["S"]) && !parser.is_at(&["St"]) {
                match parser.substitution()? {
                    module @ Node::Module(_) => {
                        let name = parser.component(None, Some(module))?;
                        parser.maybe_template(name)?
                    }
                    earlier if parser.is_at_arguments(earlier) => parser.with_arguments(earlier)?,
                    earlier => return Some(earlier),
                }
            } else {
                parser.compound_type()?
            };
            Some(parser.remember(tree))
        })
    }

    fn is_at_arguments(&self, of: Tree<'a>) -> bool {
        self.is_at(&["I"]) && !(self.is_in_conversion && matches!(of, Node::Parameter(_)))
    }

    fn maybe_template(&mut self, name: Tree<'a>) -> Option<Tree<'a>> {
        if !self.is_at_arguments(name) {
            return Some(name);
        }
        self.remember(name);
        self.with_arguments(name)
    }

    fn compound_type(&mut self) -> Option<Tree<'a>> {
        let qualifiers = self.qualifiers();
        let node = if self.is_at(&FUNCTION_STARTS) {
            self.function_type(qualifiers.concat())?
        } else if !qualifiers.is_empty() {
            let plain = self.type_name()?;
            return Some(qualifiers.iter().fold(plain, |inner, word| self.node(Node::Modified(inner, word))));
        } else if let Some(modifier) = self.eat_from(&MODIFIERS) {
            Node::Modified(self.type_name()?, modifier)
        } else if self.eat("A") {
            Node::Array { length: self.length()?, element: self.type_name()? }
        } else if self.eat("M") {
            Node::MemberPointer { class: self.type_name()?, member: self.type_name()? }
        } else if self.eat("Dp") {
            Node::Expansion(self.type_name()?)
        } else if self.is_at(&["D", "u", "U"]) && !self.is_at(&["Ut", "Ul"]) {
            return self.unusual_type();
        } else if self.eat("Ts") || self.eat("Tu") || self.eat("Te") || !self.is_at(&["T"]) {
            return Some(self.name()?.tree);
        } else {
            let parameter = self.template_parameter()?;
            return self.maybe_template(parameter);
        };
        Some(self.node(node))
    }

    fn unusual_type(&mut self) -> Option<Tree<'a>> {
        if self.eat("Dv") {
            self.eat("_");
            let (length, element) = (self.length()?, self.type_name()?);
            Some(self.pattern("$ __vector($)", &[element, length]))
        } else if let Some(pattern) = self.eat_from(&[("DB", "_BitInt($)"), ("DU", "unsigned _BitInt($)")]) {
            self.wrapped(pattern, Self::length)
        } else if let Some(pattern) = self.eat_from(&[("Dk", "$ auto"), ("DK", "$ decltype(auto)")]) {
            self.wrapped(pattern, |parser| Some(parser.name()?.tree))
        } else if self.eat("Dy") {
            let (pack, index) = (self.type_name()?, self.expression()?);
            Some(self.pattern("($)[$]", &[self.node(Node::Expansion(pack)), index]))
        } else if self.eat("u") {
            self.simple_name()
        } else if self.eat("U") {
            let (qualifier, plain) = (self.simple_name()?, self.type_name()?);
            Some(self.pattern("$ $", &[plain, qualifier]))
        } else {
            self.decltype()
        }
    }

    pub fn decltype(&mut self) -> Option<Tree<'a>> {
        (self.eat("Dt") || self.eat("DT")).then_some(())?;
        self.wrapped("decltype ($)", Self::expression).filter(|_| self.eat("E"))
    }

    /// In the order in which they are printed.
    pub fn qualifiers(&mut self) -> Vec<&'static str> {
        let all = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let mut found: Vec<_> = all.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, word)| word).collect();
        found.reverse();
        found
    }

    /// The length of an array or a vector. It may be empty.
    fn length(&mut self) -> Option<Tree<'a>> {
        let length = if self.is_at_digit() || self.is_at(&["_"]) {
            let digits = self.digits();
            self.text(digits)
        } else {
            self.expression()?
        };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, mut qualifiers: String) -> Option<Node<'a>> {
        let exceptions = if self.eat("DO") {
            self.until("E", Self::expression).map(|_| " noexcept(…)")?
        } else if self.eat("Dw") {
            self.until("E", Self::type_name).map(|_| " throw(…)")?
        } else {
            self.eat_from(&[("Do", " noexcept")]).unwrap_or_default()
        };
        let _is_transaction_safe = self.eat("Dx");
        self.expect("F")?;
        let _is_extern_c = self.eat("Y");
        let (result, mut parameters) = (self.type_name()?, Vec::new());
        loop {
            if let Some(reference) = self.eat_from(&[("E", ""), ("RE", " &"), ("OE", " &&")]) {
                qualifiers.extend([reference, exceptions]);
                return Some(Node::FunctionType { result, signature: Signature { parameters, qualifiers } });
            }
            parameters.push(self.type_name()?);
        }
    }
}
