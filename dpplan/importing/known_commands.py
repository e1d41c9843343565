"""What Stata's commands, and the common add-ons, do to the data. Any other may do anything."""

from dpplan.data.formula.stata.estimators import COMMANDS
from dpplan.data.formula.unsupported import ESTIMATORS

# A colon marks the shortest abbreviation.
ABBREVIATED = (
    "qui:etly n:oisily cap:ture g:enerate ren:ame loc:al gl:obal sca:lar ma:cro forv:alues u:se "
    "sa:ve est:imates ta:bulate su:mmarize d:escribe l:ist la:bel di:splay se:t so:rt cou:nt "
    "cor:relate form:at mat:rix gr:aph tw:oway hist:ogram sc:atter conf:irm as:sert ins:pect "
    "note:s ret:urn eret:urn sret:urn cret:urn te:st margin:s vers:ion pr:ogram e:xit en:code "
    "dec:ode bys:ort mer:ge ap:pend ru:n ou:tfile outs:heet an:ova on:eway cons:traint br:owse "
    "h:elp sh:ell mor:e token:ize inf:ile loo:kfor ty:pe dup:licates"
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Commands that leave the data alone, unless an option such as generate() says otherwise.
HARMLESS = _words(
    """
    about adopath adoupdate assert assertnested bcal beep bitest browse cc cd centile cf char
    checksum chdir ci cii cmdlog codebook compare compress confirm constraint copy correlate count
    creturn cs datasignature describe dir discard display distinct ds duplicates erase error
    export file findit format fre fsum gdistinct gisid groups gsort gunique hashsort help inspect
    ir isid kap kappa ksmirnov ktau kwallis label labelbook labmask labvars list listtab listtex
    log lookfor ls macro mark matlist matrix mcc mdesc median memory misstable mkdir mkmat more net
    nmissing notes numlabel oneway outfile outsheet pause pcorr post postclose postfile postutil
    power program prtest prtesti pwcorr pwd query ranksum return rm rmdir robvar sampsi sdtest set
    sfrancia shell signrank signtest sktest sleep sort spearman sreturn ssc summarize sumup svyset
    svydescribe swilk sysdir tab1 tab2 tabout tabstat tabulate tetrachoric timer translate
    ttest ttesti type unique univar version view which window xtdes xtdescribe xtsum xttab xttrans
    ztest estadd estout esttab eststo _eststo etable outreg outreg2 outtable xml_tab
    est2tex est2vec frmttable mat2txt putdocx putexcel putpdf texdoc tex regsave estimates estat
    estwrite hausman linktest ovtest hettest imtest vif lrtest lincom test testparm testnl nlcom
    contrast pwcompare margins mfx boottest xttest0 xttest3 weakivtest lroc lstat fitstat listcoef
    graph twoway histogram scatter line kdensity lowess lpoly qnorm pnorm qqplot dotplot tsline
    xtline avplot avplots rvfplot rvpplot marginsplot coefplot catplot cibar grc1leg grc1leg2
    grstyle spmap maptile heatplot colorpalette numlist sts stsum stdescribe winexec
    _pctile ameans corrtex fvexpand ieboilstart mvpatterns putmata tabdisp tabi tabmiss texsave
    ado cls outsum reg2docx sum2docx sutex tab2xl tabplot tabstatmat ttable2
    """
)
# Those that leave it alone too, but put other results in place of the last model's.
POSTING = _words(
    """
    lincomest mean proportion ratio total estpost ereturn anova manova loneway suest pca factor
    binscatter binsreg rdplot rddensity rdbwselect iebaltab balancetable orth_out xtserial dfuller
    cmogram collect dtable table
    """
)
# Prefixes that repeat or alter a command. The rest of those with a colon may replace the data.
BY_GROUP = _words("by bysort")
HARMLESS_WRAPPERS = BY_GROUP | _words("svy bootstrap bs jackknife permute nestreg stepwise sw")
WRAPPERS = HARMLESS_WRAPPERS | _words("statsby rolling simulate")

# Commands that name the one column they make before an =, or else first.
MAKING_ONE = _words(
    "generate clonevar egen gegen fegen xtile fastxtile astile pctile predict predictnl"
)
# Those that make what generate() names, and otherwise may change the columns they list.
MAKING_OR_CHANGING = _words(
    "recode encode decode destring tostring mvdecode mvencode recast ipolate cumul winsor sencode"
)
SETTING_LOCALS = _words("levelsof glevelsof unab gettoken tokenize args syntax")
CHANGING_ROWS = _words(
    """
    merge append joinby cross collapse gcollapse fcollapse contract reshape greshape xpose stack
    expand expandcl fillin tsfill tsappend sample bsample statsby clear
    """
)
RUNNING_CODE = _words("do run include mata python java")

_NOT_MODELS = _words("svy svyset bootstrap bs jackknife boottest by bys bysort statsby lowess")
# The models that aren't planned, with the columns that each leaves behind.
OTHER_MODELS = dict.fromkeys(ESTIMATORS.keys() - _NOT_MODELS, "") | {"psmatch2": "_*"}
OTHER_MODELS |= dict.fromkeys(
    _words(
        """
        cnsreg eivreg sem gsem mvreg arima arch var vec frontier xtfrontier xtregar xthtaylor
        xtologit xtoprobit xtmelogit xtcloglog meologit menbreg heckprob heckprobit etregress
        treatreg tpoisson betareg boxcox cnreg asclogit rologit stcrreg lasso dsregress poregress
        reg2hdfespatial ols_spatial_HAC xtevent lpdid eventdd did2s jwdid sdid ivreg29 xtfevd
        pdslasso cgmreg acreg reg2hdfe ppml xtpqml oaxaca nnmatch leebounds ivqregress
        """
    ),
    "",
)
_OTHERS = _words(
    """
    replace ereplace keep drop rename order aorder move local global scalar tempvar tempname
    tempfile use save saveold sysuse webuse import insheet preserve restore xtset tsset iis tis
    xi fvset stset winsor2 split separate foreach forvalues while if else continue exit
    """
)
_KNOWN = _OTHERS.union(HARMLESS, POSTING, MAKING_ONE, MAKING_OR_CHANGING, SETTING_LOCALS)
_KNOWN |= CHANGING_ROWS | RUNNING_CODE


def is_estimator(word: str) -> bool:
    return word in COMMANDS or word in OTHER_MODELS


def is_known(word: str) -> bool:
    return word in _KNOWN or is_estimator(word)
