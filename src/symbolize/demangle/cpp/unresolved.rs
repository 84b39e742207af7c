//! The grammar of the names in expressions, which depend on template parameters.

use super::parser::{Dialect, Parser};
use super::tree::{Node, Tree};

impl<'a> Parser<'a> {
    /// What follows `sr`. GCC writes the scope as one type. Clang lists its levels, and doesn't remember them.
    pub fn scoped_name(&mut self) -> Option<Tree<'a>> {
        let has_levels = self.dialect == Dialect::Clang && (self.is_at_digit() || self.eat_start_of_levels());
        let mut scope = if has_levels && self.is_at_digit() { self.simple_name()? } else { self.type_name()? };
        while has_levels && !self.eat("E") {
            let level = self.simple_name()?;
            scope = self.node(Node::Scoped(scope, level));
        }
        let name = self.unresolved_name()?;
        Some(self.node(Node::Scoped(scope, name)))
    }

    /// Consumes an `N` if it can't be proved to start an ordinary type.
    fn eat_start_of_levels(&mut self) -> bool {
        let start = self.rest;
        let is_levels = self.eat("N")
            && (self.is_at(&["T", "D", "N"])
                || self.is_at(&["S"])
                    && matches!(self.peek_substitution(), Some(Node::Parameter(_) | Node::Pattern(..))));
        if !is_levels {
            self.rest = start;
        }
        is_levels
    }

    fn peek_substitution(&mut self) -> Option<Tree<'a>> {
        let (start, count) = (self.rest, self.substitutions.len());
        let found = self.substitution();
        self.rest = start;
        self.substitutions.truncate(count);
        found
    }

    pub fn unresolved_name(&mut self) -> Option<Tree<'a>> {
        if self.eat("dn") {
            return self.wrapped("~$", if self.is_at_digit() { Self::simple_name } else { Self::type_name });
        }
        self.eat("on");
        let name = self.component(None, None)?;
        self.with_arguments(name)
    }

    /// A word, and its template arguments if it has any.
    pub fn simple_name(&mut self) -> Option<Tree<'a>> {
        let word = self.identifier()?;
        let name = self.with_tags(word)?;
        self.with_arguments(name)
    }
}
