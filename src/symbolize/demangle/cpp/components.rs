//! The grammar of one component of a qualified name, and of its template arguments.

use super::operators;
use super::parser::Parser;
use super::tree::{Node, Tree};

impl<'a> Parser<'a> {
    /// The next component, joined to `scope`. `module` is its module, if a substitution gave that.
    pub fn component(&mut self, mut scope: Option<Tree<'a>>, module: Option<Tree<'a>>) -> Option<Tree<'a>> {
        let module = self.module(module)?;
        let is_friend = scope.is_some() && self.eat("F");
        let _is_static = self.eat("L");
        let mut name = if self.is_at_digit() {
            self.identifier()?
        } else if self.eat("Ut") {
            let number = Node::Number(self.index()? + 1);
            self.pattern("{unnamed type#$}", &[self.node(number)])
        } else if self.eat("Ul") {
            self.lambda()?
        } else if self.eat("DC") {
            self.wrapped("[$]", |parser| parser.list_until("E", Self::identifier))?
        } else if self.is_at(&["C", "D"]) {
            if let Some(Node::Abbreviation(_, class)) = scope {
                scope = Some(class);
            }
            self.constructor_or_destructor(scope?)?
        } else {
            self.operator_name()?
        };
        if let Some(module) = module {
            name = self.node(Node::Marked(name, self.pattern("@$", &[module])));
        }
        if is_friend {
            name = self.node(Node::Marked(name, self.text("[friend]")));
        }
        name = self.with_tags(name)?;
        Some(scope.map_or(name, |scope| self.node(Node::Scoped(scope, name))))
    }

    /// Adds the parts of a module's name that come next to those in `module`.
    pub fn module(&mut self, mut module: Option<Tree<'a>>) -> Option<Option<Tree<'a>>> {
        while let Some(pattern) = self.eat_from(&[("WP", "$:$"), ("W", "$.$")]) {
            let part = self.identifier()?;
            let name = module.map_or(part, |outer| self.pattern(pattern, &[outer, part]));
            module = Some(self.remember(self.node(Node::Module(name))));
        }
        Some(module)
    }

    pub fn with_tags(&mut self, mut name: Tree<'a>) -> Option<Tree<'a>> {
        while self.eat("B") {
            let tag = self.wrapped("[abi:$]", Self::identifier)?;
            name = self.node(Node::Marked(name, tag));
        }
        Some(name)
    }

    fn constructor_or_destructor(&mut self, class: Tree<'a>) -> Option<Tree<'a>> {
        let (pattern, is_inherited) =
            self.eat_from(&[("CI", ("$", true)), ("C", ("$", false)), ("D", ("~$", false))])?;
        self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
        self.variant_digits.push(self.rest.len());
        if is_inherited {
            let _base = self.nested(Self::name)?;
        }
        Some(self.node(Node::SpecialMember(self.pattern(pattern, &[class.last_component().0]))))
    }

    pub fn operator_name(&mut self) -> Option<Tree<'a>> {
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let name = self.wrapped("operator $", Self::type_name)?;
            self.is_in_conversion = outer;
            return Some(self.node(Node::SpecialMember(name)));
        }
        if self.eat("li") {
            return self.wrapped("operator\"\" $", Self::identifier);
        }
        let (symbol, _) = operators::find(self.take(2)?)?;
        let is_word = symbol.starts_with(char::is_alphabetic);
        Some(self.pattern(if is_word { "operator $" } else { "operator$" }, &[self.text(symbol)]))
    }

    /// What follows `Ul`.
    fn lambda(&mut self) -> Option<Tree<'a>> {
        let (mut template_parameters, mut parameters) = (Vec::new(), Vec::new());
        while self.is_at_declaration() {
            template_parameters.push(self.declaration()?);
        }
        self.skip_constraint()?;
        while !self.eat("E") {
            parameters.push(self.type_name()?);
            self.skip_constraint()?;
        }
        let number = self.index()? + 1;
        Some(self.node(Node::Lambda { template_parameters, parameters, number }))
    }

    fn is_at_declaration(&self) -> bool {
        self.is_at(&["Ty", "Tk", "Tn", "Tt", "Tp"])
    }

    /// The kind of a template parameter, such as `typename`.
    fn declaration(&mut self) -> Option<Tree<'a>> {
        self.nested(|parser| match parser.take(2)? {
            "Ty" => Some(parser.text("typename")),
            "Tk" => Some(parser.name()?.tree),
            "Tn" => parser.type_name(),
            "Tp" => parser.wrapped("$...", Self::declaration),
            "Tt" => parser.wrapped("template<$> class", |parser| {
                parser.list_until("E", |parser| parser.declaration().filter(|_| parser.skip_constraint().is_some()))
            }),
            _ => None,
        })
    }

    /// A `requires` clause isn't shown, but later parts of the name may refer to pieces of it.
    pub fn skip_constraint(&mut self) -> Option<()> {
        if self.eat("Q") {
            self.expression()?;
        }
        Some(())
    }

    /// `name`, with the template arguments that come next, if any do.
    pub fn with_arguments(&mut self, name: Tree<'a>) -> Option<Tree<'a>> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = std::mem::take(&mut self.is_in_conversion);
        let mut arguments = Vec::new();
        while !self.eat("E") {
            arguments.push(self.template_argument()?);
            self.skip_constraint()?;
        }
        self.is_in_conversion = outer;
        Some(self.node(Node::Template(name, arguments)))
    }

    pub fn template_argument(&mut self) -> Option<Tree<'a>> {
        while self.is_at_declaration() {
            self.declaration()?;
        }
        if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.eat("J") || self.eat("I") {
            let elements = self.nested(|parser| parser.until("E", Self::template_argument))?;
            Some(self.node(Node::Pack(elements)))
        } else if self.is_at(&["L"]) {
            self.expression()
        } else {
            self.type_name()
        }
    }

    pub fn template_parameter(&mut self) -> Option<Tree<'a>> {
        self.expect("T")?;
        // A level occurs only in constraints and in lambdas' own parameters, where no argument is looked up.
        if self.eat("L") {
            self.index()?;
        }
        let index = self.index()?;
        Some(self.node(Node::Parameter(index)))
    }
}
