//! Writes a parsed name out, in the style of `c++filt`, but without return types and constraints.

use std::fmt::Write;

use super::declarators;
use super::tree::{DEEPEST, Node, Signature, Tree};
use crate::symbolize::demangle::LONGEST_NAME;

/// Shared nodes that print nothing, such as empty packs, could otherwise take exponential time.
const MOST_STEPS: usize = 32 * LONGEST_NAME;

/// What template parameters stand for.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Arguments(&'a [Tree<'a>]),
    /// A lambda's own parameters. This many are declared, and the rest are `auto`.
    Lambda(usize),
}

/// How far the innermost pack expansion has come.
#[derive(Clone, Copy, Default)]
struct Expanding {
    index: usize,
    /// Known once a pack has been met.
    length: Option<usize>,
}

#[derive(Default)]
struct Printer<'a> {
    text: String,
    scopes: Vec<Scope<'a>>,
    expanding: Option<Expanding>,
    depth: usize,
    steps: usize,
}

/// Stops soon after [`LONGEST_NAME`] bytes, and gives those.
pub fn print(tree: Tree<'_>) -> Option<String> {
    let mut printer = Printer::default();
    (printer.print(tree).is_some() || printer.text.len() > LONGEST_NAME).then_some(printer.text)
}

impl<'a> Printer<'a> {
    fn print(&mut self, tree: Tree<'a>) -> Option<()> {
        self.declare(tree, "")
    }

    /// Prints a type around `declarator`, which holds the `*`, `[2]` and so on of the types that are made from it.
    fn declare(&mut self, tree: Tree<'a>, declarator: &str) -> Option<()> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        if self.depth > DEEPEST || self.steps > MOST_STEPS || self.text.len().max(declarator.len()) > LONGEST_NAME {
            return None;
        }
        match tree {
            Node::Parameter(index) => self.parameter(*index, declarator)?,
            Node::Modified(inner, modifier) => self.declare(inner, &declarators::modified(modifier, declarator))?,
            Node::MemberPointer { class, member } => {
                let class = self.aside(|printer| printer.print(class))?;
                self.declare(member, &format!(" {class}::*{declarator}"))?;
            }
            Node::Array { element, length } => {
                let length = self.aside(|printer| printer.print(length))?;
                self.declare(element, &declarators::array(&length, declarator))?;
            }
            Node::FunctionType { result, signature } => {
                let signature = self.aside(|printer| printer.signature(signature))?;
                self.declare(result, &declarators::function(&signature, declarator))?;
            }
            _ => {
                self.plain(tree)?;
                self.text += declarator;
            }
        }
        self.depth -= 1;
        Some(())
    }

    fn plain(&mut self, tree: Tree<'a>) -> Option<()> {
        match tree {
            Node::Text(text) | Node::Abbreviation(text, _) => self.text += text,
            Node::Number(number) => write!(self.text, "{number}").ok()?,
            Node::Pattern(pattern, children) => {
                for (index, text) in pattern.split('$').enumerate() {
                    self.text += text;
                    children.get(index).map_or(Some(()), |child| self.print(child))?;
                }
            }
            Node::List(items) | Node::Pack(items) => self.list(items)?,
            Node::Scoped(first, second) | Node::Marked(first, second) => {
                self.print(first)?;
                self.text += if matches!(tree, Node::Scoped(..)) { "::" } else { "" };
                self.print(second)?;
            }
            Node::Template(name, arguments) => {
                self.print(name)?;
                self.text += if self.text.ends_with('<') { " <" } else { "<" };
                self.list(arguments)?;
                self.text += if self.text.ends_with('>') { " >" } else { ">" };
            }
            Node::SpecialMember(inner) | Node::Module(inner) => self.print(inner)?,
            Node::Lambda { template_parameters, parameters, number } => {
                self.lambda(template_parameters, parameters)?;
                write!(self.text, "#{number}}}").ok()?;
            }
            Node::Function { name, signature } => {
                let (outer, expanding) = (self.scopes.len(), self.expanding.take());
                self.scopes.extend(name.last_component().1.map(Scope::Arguments));
                self.print(name)?;
                self.signature(signature)?;
                self.scopes.truncate(outer);
                self.expanding = expanding;
            }
            Node::Expansion(pattern) => self.expand(pattern)?,
            _ => self.print(tree)?,
        }
        Some(())
    }

    /// Gives what `print` writes, in place of keeping it.
    fn aside(&mut self, print: impl FnOnce(&mut Self) -> Option<()>) -> Option<String> {
        let start = self.text.len();
        print(self)?;
        Some(self.text.split_off(start))
    }

    fn list(&mut self, items: &[Tree<'a>]) -> Option<()> {
        let start = self.text.len();
        items.iter().try_for_each(|item| self.list_item(start, item))
    }

    /// An empty pack leaves no comma behind.
    fn list_item(&mut self, list_start: usize, item: Tree<'a>) -> Option<()> {
        let before = self.text.len();
        self.text += if before > list_start { ", " } else { "" };
        let after_comma = self.text.len();
        self.print(item)?;
        if self.text.len() == after_comma {
            self.text.truncate(before);
        }
        Some(())
    }

    fn parameters(&mut self, parameters: &[Tree<'a>]) -> Option<()> {
        self.text.push('(');
        if !matches!(parameters, [Node::Text("void")]) {
            self.list(parameters)?;
        }
        self.text.push(')');
        Some(())
    }

    fn signature(&mut self, signature: &Signature<'a>) -> Option<()> {
        self.parameters(&signature.parameters).map(|()| self.text += &signature.qualifiers)
    }

    fn lambda(&mut self, template_parameters: &[Tree<'a>], parameters: &[Tree<'a>]) -> Option<()> {
        self.scopes.push(Scope::Lambda(template_parameters.len()));
        self.text += "{lambda";
        for (index, kind) in template_parameters.iter().enumerate() {
            self.text += if index == 0 { "<" } else { ", " };
            self.print(kind)?;
            write!(self.text, " $T{index}").ok()?;
        }
        self.text += if template_parameters.is_empty() { "" } else { ">" };
        self.parameters(parameters)?;
        self.scopes.pop().map(drop)
    }

    fn parameter(&mut self, index: usize, declarator: &str) -> Option<()> {
        // An argument is written in terms of the scope around its template.
        let scope = self.scopes.pop()?;
        match scope {
            Scope::Lambda(declared) if index < declared => write!(self.text, "$T{index}{declarator}").ok()?,
            Scope::Lambda(declared) => write!(self.text, "auto:{}{declarator}", index - declared + 1).ok()?,
            Scope::Arguments(arguments) => {
                let (mut argument, mut expanding) = (arguments.get(index).copied()?, self.expanding.take());
                if let (Node::Pack(elements), Some(expanding)) = (argument, &mut expanding) {
                    expanding.length.get_or_insert(elements.len());
                    argument = elements.get(expanding.index).copied().unwrap_or(&Node::Text(""));
                }
                self.declare(argument, declarator)?;
                self.expanding = expanding;
            }
        }
        self.scopes.push(scope);
        Some(())
    }

    fn expand(&mut self, pattern: Tree<'a>) -> Option<()> {
        let (start, outer) = (self.text.len(), self.expanding.replace(Expanding::default()));
        self.print(pattern)?;
        match self.expanding?.length {
            None => self.text += "...",
            Some(0) => self.text.truncate(start),
            Some(length) => {
                for index in 1..length {
                    self.expanding = Some(Expanding { index, length: Some(length) });
                    self.list_item(start, pattern)?;
                }
            }
        }
        self.expanding = outer;
        Some(())
    }
}
