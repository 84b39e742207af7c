//! A parsed C++ name. Nodes are shared, because a mangled name refers back to its earlier parts.

/// How deep parsing and printing may recurse. Expression templates reach a few hundred.
pub const DEEPEST: usize = 768;

pub type Tree<'a> = &'a Node<'a>;

pub enum Node<'a> {
    Text(&'a str),
    Number(usize),
    /// Text in which each `$` stands for the next child.
    Pattern(&'static str, Vec<Tree<'a>>),
    /// Printed with commas.
    List(Vec<Tree<'a>>),

    /// `scope::name`.
    Scoped(Tree<'a>, Tree<'a>),
    Template(Tree<'a>, Vec<Tree<'a>>),
    /// A name and a mark that its constructors don't repeat, such as an ABI tag.
    Marked(Tree<'a>, Tree<'a>),
    /// A constructor, a destructor or a conversion. Even as a template, it has no return type.
    SpecialMember(Tree<'a>),
    /// `std::string`, and the class that it stands for.
    Abbreviation(&'static str, Tree<'a>),
    Module(Tree<'a>),
    Lambda {
        template_parameters: Vec<Tree<'a>>,
        parameters: Vec<Tree<'a>>,
        number: usize,
    },
    Function {
        name: Tree<'a>,
        signature: Signature<'a>,
    },

    /// A type and the `*`, `&` or ` const` that follows it.
    Modified(Tree<'a>, &'static str),
    MemberPointer {
        class: Tree<'a>,
        member: Tree<'a>,
    },
    Array {
        element: Tree<'a>,
        length: Tree<'a>,
    },
    FunctionType {
        result: Tree<'a>,
        signature: Signature<'a>,
    },

    /// A template parameter. It is looked up as it is printed, since a shared one means
    /// something else in each function that the name mentions.
    Parameter(usize),
    /// The arguments of a variadic template parameter.
    Pack(Vec<Tree<'a>>),
    /// A pattern that is repeated for each element of the pack in it.
    Expansion(Tree<'a>),
}

pub struct Signature<'a> {
    pub parameters: Vec<Tree<'a>>,
    /// Such as ` const &`.
    pub qualifiers: String,
}

impl<'a> Node<'a> {
    /// The last component of a name, and its template arguments.
    pub fn last_component(&'a self) -> (Tree<'a>, Option<&'a [Tree<'a>]>) {
        let (mut node, mut arguments) = (self, None);
        for _ in 0..DEEPEST {
            match node {
                Node::Scoped(_, inner) | Node::Marked(inner, _) | Node::Abbreviation(_, inner) => node = inner,
                Node::Template(inner, own) => (node, arguments) = (inner, arguments.or(Some(own.as_slice()))),
                _ => break,
            }
        }
        (node, arguments)
    }
}
