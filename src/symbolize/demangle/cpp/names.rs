//! The grammar of whole symbols and of qualified names.

use super::parser::Parser;
use super::tree::{Node, Signature, Tree};

type Rule<'a> = fn(&mut Parser<'a>) -> Option<Tree<'a>>;

/// A name, and what it says about a member function's object.
pub struct Name<'a> {
    pub tree: Tree<'a>,
    qualifiers: String,
    has_explicit_object: bool,
}

impl<'a> From<Tree<'a>> for Name<'a> {
    fn from(tree: Tree<'a>) -> Self {
        Self { tree, qualifiers: String::new(), has_explicit_object: false }
    }
}

impl<'a> Parser<'a> {
    /// What follows `_Z`: a function, a variable, or something that the compiler made for one.
    pub fn encoding(&mut self) -> Option<Tree<'a>> {
        self.nested(|parser| if parser.is_at(&["T", "G"]) { parser.generated() } else { parser.function_or_variable() })
    }

    fn function_or_variable(&mut self) -> Option<Tree<'a>> {
        let Name { tree: name, qualifiers, has_explicit_object } = self.name()?;
        let is_at_end = |parser: &Self| parser.rest.is_empty() || parser.is_at(&["E", ".", "Q"]);
        if is_at_end(self) {
            return Some(name);
        }
        if self.eat("Ua9enable_ifI") {
            self.until("E", Self::template_argument)?;
        }
        let (last, arguments) = name.last_component();
        if arguments.is_some() && !matches!(last, Node::SpecialMember(_)) {
            let _result = self.type_name()?;
        }
        let mut parameters = vec![self.type_name()?];
        while !is_at_end(self) {
            parameters.push(self.type_name()?);
        }
        if has_explicit_object {
            parameters[0] = self.pattern("this $", &parameters[..1]);
        }
        self.skip_constraint()?;
        Some(self.node(Node::Function { name, signature: Signature { parameters, qualifiers } }))
    }

    fn generated(&mut self) -> Option<Tree<'a>> {
        let name: Rule<'a> = |parser| Some(parser.name()?.tree);
        let kinds: [(&str, (&'static str, Rule<'a>)); 12] = [
            ("TH", ("TLS init function for $", name)),
            ("TW", ("TLS wrapper function for $", name)),
            ("GV", ("guard variable for $", name)),
            ("GTt", ("transaction clone for $", Self::encoding)),
            ("GTn", ("non-transaction clone for $", Self::encoding)),
            ("GA", ("hidden alias for $", Self::encoding)),
            ("GI", ("initializer for module $", |parser| parser.module(None)?)),
            ("TV", ("vtable for $", Self::type_name)),
            ("TT", ("VTT for $", Self::type_name)),
            ("TI", ("typeinfo for $", Self::type_name)),
            ("TS", ("typeinfo name for $", Self::type_name)),
            ("TA", ("template parameter object for $", Self::template_argument)),
        ];
        if let Some((pattern, rule)) = self.eat_from(&kinds) {
            return self.wrapped(pattern, rule);
        }
        self.expect("T")?;
        let pattern = if self.eat("c") {
            self.skip_thunk_offset()?;
            "covariant return thunk to $"
        } else if self.is_at(&["v"]) {
            "virtual thunk to $"
        } else {
            "non-virtual thunk to $"
        };
        self.skip_thunk_offset()?;
        self.wrapped(pattern, Self::encoding)
    }

    fn skip_thunk_offset(&mut self) -> Option<()> {
        for _ in 0..self.eat_from(&[("h", 1), ("v", 2)])? {
            self.eat("n");
            self.digits();
            self.expect("_")?;
        }
        Some(())
    }

    pub fn name(&mut self) -> Option<Name<'a>> {
        if self.eat("N") {
            return self.nested_name();
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let scope = self.eat("St").then(|| self.text("std"));
        let earlier = if self.is_at(&["S"]) { Some(self.substitution()?) } else { None };
        let name = match earlier {
            Some(template) if !matches!(template, Node::Module(_)) => template,
            module => {
                let name = self.component(scope, module)?;
                if self.is_at(&["I"]) { self.remember(name) } else { name }
            }
        };
        Some(self.with_arguments(name)?.into())
    }

    fn nested_name(&mut self) -> Option<Name<'a>> {
        let has_explicit_object = self.eat("H");
        let qualifiers = self.qualifiers().concat() + self.eat_from(&[("R", " &"), ("O", " &&")]).unwrap_or_default();
        let mut scope = self.eat("St").then(|| self.text("std"));
        loop {
            let name = if self.is_at(&["I"]) {
                self.with_arguments(scope?)?
            } else if self.is_at(&["T"]) {
                self.template_parameter()?
            } else if self.is_at(&["Dt", "DT"]) {
                self.decltype()?
            } else if self.is_at(&["S"]) {
                match self.substitution()? {
                    module @ Node::Module(_) => self.component(scope, Some(module))?,
                    earlier => {
                        scope = Some(earlier);
                        self.eat("M");
                        continue;
                    }
                }
            } else {
                self.component(scope, None)?
            };
            if self.eat("E") {
                return Some(Name { tree: name, qualifiers, has_explicit_object });
            }
            scope = Some(self.remember(name));
            // This marks a variable whose initializer holds a lambda.
            self.eat("M");
        }
    }

    /// Something that is declared inside a function.
    fn local_name(&mut self) -> Option<Name<'a>> {
        let mut scope = self.encoding()?;
        self.expect("E")?;
        if self.eat("d") {
            let number = Node::Number(self.index()? + 1);
            scope = self.pattern("$::{default arg#$}", &[scope, self.node(number)]);
        }
        let name = if self.eat("s") { self.text("string literal").into() } else { self.name()? };
        self.skip_discriminator();
        Some(Name { tree: self.node(Node::Scoped(scope, name.tree)), ..name })
    }

    /// The number that tells apart a function's local classes of one name.
    fn skip_discriminator(&mut self) {
        match self.rest.as_bytes() {
            [b'_', b'0'..=b'9', ..] => _ = self.take(2),
            [b'_', b'_', b'0'..=b'9', ..] => _ = (self.take(2), self.digits(), self.eat("_")),
            _ => {}
        }
    }

    /// An earlier part of the name, or one of the abbreviations for the standard library.
    pub fn substitution(&mut self) -> Option<Tree<'a>> {
        const STREAM: &str = "$<char, std::char_traits<char> >";
        const STRING: &str = "$<char, std::char_traits<char>, std::allocator<char> >";
        const ABBREVIATIONS: [(&str, (&str, &str, &str)); 6] = [
            ("a", ("std::allocator", "allocator", "$")),
            ("b", ("std::basic_string", "basic_string", "$")),
            ("s", ("std::string", "basic_string", STRING)),
            ("i", ("std::istream", "basic_istream", STREAM)),
            ("o", ("std::ostream", "basic_ostream", STREAM)),
            ("d", ("std::iostream", "basic_iostream", STREAM)),
        ];
        self.expect("S")?;
        if let Some((short, class, pattern)) = self.eat_from(&ABBREVIATIONS) {
            let name = self.node(Node::Marked(self.text(class), self.pattern(pattern, &[self.text("")])));
            let plain = self.node(Node::Abbreviation(short, self.node(Node::Scoped(self.text("std"), name))));
            return if self.is_at(&["B"]) {
                self.with_tags(plain).map(|name| self.remember(name))
            } else {
                Some(plain)
            };
        }
        let number = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        self.expect("_")?;
        let index = if number.is_empty() { 0 } else { usize::from_str_radix(number, 36).ok()?.checked_add(1)? };
        self.substitutions.get(index).copied()
    }
}
