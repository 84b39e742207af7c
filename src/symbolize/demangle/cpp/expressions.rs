//! The grammar of expressions. They occur in template arguments, `decltype` and constraints.

use super::operators;
use super::parser::Parser;
use super::tree::{Node, Tree};

#[derive(Clone, Copy)]
enum Operand {
    Value,
    Type,
    /// Expressions up to an `E`.
    Values,
    /// Template arguments up to an `E`.
    Arguments,
    Word,
}

use Operand::{Arguments, Type, Value, Values, Word};

/// The expressions that are a code and a fixed row of operands.
const FORMS: [(&str, (&str, &[Operand])); 33] = [
    ("cl", ("$($)", &[Value, Values])),
    ("cp", ("($)($)", &[Value, Values])),
    ("ix", ("($)[$]", &[Value, Value])),
    ("dt", ("$.$", &[Value, Value])),
    ("pt", ("$->$", &[Value, Value])),
    ("qu", ("($)?($) : ($)", &[Value, Value, Value])),
    ("pp_", ("++($)", &[Value])),
    ("mm_", ("--($)", &[Value])),
    ("pp", ("($)++", &[Value])),
    ("mm", ("($)--", &[Value])),
    ("tl", ("${$}", &[Type, Values])),
    ("il", ("{$}", &[Values])),
    ("di", (".$=$", &[Word, Value])),
    ("dx", ("[$]=$", &[Value, Value])),
    ("dX", ("[$ ... $]=$", &[Value, Value, Value])),
    ("dc", ("dynamic_cast<$>($)", &[Type, Value])),
    ("sc", ("static_cast<$>($)", &[Type, Value])),
    ("cc", ("const_cast<$>($)", &[Type, Value])),
    ("rc", ("reinterpret_cast<$>($)", &[Type, Value])),
    ("ti", ("typeid ($)", &[Type])),
    ("te", ("typeid ($)", &[Value])),
    ("st", ("sizeof ($)", &[Type])),
    ("sz", ("sizeof ($)", &[Value])),
    ("at", ("alignof ($)", &[Type])),
    ("az", ("alignof ($)", &[Value])),
    ("sP", ("sizeof...($)", &[Arguments])),
    ("nx", ("noexcept ($)", &[Value])),
    ("dl", ("delete $", &[Value])),
    ("da", ("delete[] $", &[Value])),
    ("aw", ("co_await $", &[Value])),
    ("tw", ("throw $", &[Value])),
    ("tr", ("throw", &[])),
    ("u", ("$($)", &[Word, Arguments])),
];

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Option<Tree<'a>> {
        self.nested(|parser| {
            let _is_global = parser.eat("gs");
            if let Some((pattern, operands)) = parser.eat_from(&FORMS) {
                let operands = operands.iter().map(|&operand| parser.operand(operand)).collect::<Option<_>>()?;
                Some(parser.node(Node::Pattern(pattern, operands)))
            } else if parser.eat("L") {
                parser.literal().filter(|_| parser.eat("E"))
            } else if parser.is_at(&["T"]) {
                let parameter = parser.template_parameter()?;
                parser.with_arguments(parameter)
            } else if parser.is_at_digit() || parser.is_at(&["on", "dn"]) {
                parser.unresolved_name()
            } else {
                let code = parser.take(2)?;
                parser.irregular_expression(code)
            }
        })
    }

    fn operand(&mut self, operand: Operand) -> Option<Tree<'a>> {
        match operand {
            Value => self.expression(),
            Type => self.type_name(),
            Values => self.list_until("E", Self::expression),
            Arguments => self.list_until("E", Self::template_argument),
            Word => self.identifier(),
        }
    }

    fn irregular_expression(&mut self, code: &str) -> Option<Tree<'a>> {
        let (pattern, children) = match code {
            "sr" => return self.scoped_name(),
            "fp" => return self.function_parameter(),
            "fL" if self.is_at_digit() => {
                self.digits();
                self.expect("p")?;
                return self.function_parameter();
            }
            "fl" | "fr" | "fL" | "fR" => return self.fold(code),
            "rq" | "rQ" => return self.requirements(code == "rQ"),
            "sp" => ("$", vec![self.expanded()?]),
            "sZ" => ("sizeof...($)", vec![self.expanded()?]),
            "sy" => ("($)[$]", vec![self.expanded()?, self.expression()?]),
            "cv" => {
                let target = self.type_name()?;
                let operand = if self.eat("_") { Values } else { Value };
                ("($)($)", vec![target, self.operand(operand)?])
            }
            "nw" | "na" => {
                let (_placement, made) = (self.until("_", Self::expression)?, self.type_name()?);
                let operand = if self.eat("pi") || self.is_at(&["E"]) { Values } else { Value };
                ("new $($)", vec![made, self.operand(operand)?])
            }
            // A part of an object, or a pointer to a member of a base class, with an offset.
            "so" | "mc" => {
                let children = vec![self.type_name()?, self.expression()?];
                self.take_while(|&byte| byte != b'E');
                self.expect("E")?;
                ("($)($)", children)
            }
            _ => match operators::find(code)? {
                (symbol, 1) => ("$$", vec![self.text(symbol), self.expression()?]),
                (symbol, 2) => ("($)$($)", vec![self.expression()?, self.text(symbol), self.expression()?]),
                _ => return None,
            },
        };
        Some(self.node(Node::Pattern(pattern, children)))
    }

    fn expanded(&mut self) -> Option<Tree<'a>> {
        let pattern = self.expression()?;
        Some(self.node(Node::Expansion(pattern)))
    }

    fn fold(&mut self, code: &str) -> Option<Tree<'a>> {
        let (symbol, _) = operators::find(self.take(2)?)?;
        let (symbol, first) = (self.text(symbol), self.expression()?);
        Some(match code {
            "fl" => self.pattern("(...$$)", &[symbol, first]),
            "fr" => self.pattern("($$...)", &[first, symbol]),
            _ => {
                let second = self.expression()?;
                self.pattern("($$...$$)", &[first, symbol, symbol, second])
            }
        })
    }

    fn function_parameter(&mut self) -> Option<Tree<'a>> {
        if self.eat("T") {
            return Some(self.text("this"));
        }
        self.qualifiers();
        let number = Node::Number(self.index()? + 1);
        Some(self.pattern("{parm#$}", &[self.node(number)]))
    }

    fn requirements(&mut self, has_parameters: bool) -> Option<Tree<'a>> {
        if has_parameters {
            self.until("_", Self::type_name)?;
        }
        let requirement = |parser: &mut Self| match parser.take(1)? {
            "T" => parser.wrapped("typename $", Self::type_name),
            "Q" => parser.wrapped("requires $", Self::expression),
            "X" => {
                let (value, _is_noexcept) = (parser.expression()?, parser.eat("N"));
                if parser.eat("R") {
                    let _concept = parser.name()?;
                }
                Some(value)
            }
            _ => None,
        };
        let all = self.list_until("E", requirement)?;
        Some(self.pattern("requires {$}", &[all]))
    }

    /// What is between `L` and `E`.
    fn literal(&mut self) -> Option<Tree<'a>> {
        const INTEGERS: [(&str, &str); 6] = [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding();
        }
        if let Some(word) = self.eat_from(&[("b0", "false"), ("b1", "true"), ("Dn0", "nullptr"), ("Dn", "nullptr")]) {
            return Some(self.text(word));
        }
        let (pattern, kind) = match self.eat_from(&INTEGERS) {
            Some(suffix) => (None, self.text(suffix)),
            None => (Some(if self.is_at(&["f", "d", "e", "g"]) { "($)[$$]" } else { "($)$$" }), self.type_name()?),
        };
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|&byte| byte != b'E');
        let (sign, digits) = (self.text(sign), self.text(digits));
        Some(match pattern {
            Some(pattern) => self.pattern(pattern, &[kind, sign, digits]),
            None => self.pattern("$$$", &[sign, digits, kind]),
        })
    }
}
